"""The default priors on real tables: do ample data decide, and do small samples still predict well?"""
