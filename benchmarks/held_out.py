"""Further real models, to show whether speed carries over. Time them last, and never tune to them."""

from benchmarks.real import LME4, MGCV, TMB, RealModel

HELD_OUT = {
    "growth": RealModel(
        "mlmRev/egsingle",
        "math ~ year + retained + female + black + hispanic + (1 + year|childid) + (1 + year|schoolid)",
        "gaussian",
        LME4,
    ),
    "fife": RealModel("mlmRev/ScotsSec", "attain ~ verbal + sex + social + (1|primary) + (1|second)", "gaussian", LME4),
    "fares": RealModel("wooldridge/airfare", "lfare ~ concen + ldist + C(year) + (1|id)", "gaussian", LME4),
    "obesity": RealModel("geepack/muscatine", "obese ~ gender + age + (1|id)", "bernoulli", TMB),
    "migraine": RealModel(
        "carData/KosteckiDillon",
        "headache ~ medication + hatype + sex + months + (1 + months|id)",
        "bernoulli",
        TMB,
        derived={"months": "time / 30"},
    ),
    "opinion": RealModel(
        "stevedata/gss_abortion", "abany ~ age + sex + educ + (1|year) + (1|partyid)", "bernoulli", TMB
    ),
    "pharmacy": RealModel(
        "Ecdat/VietNamI", "pharvis ~ lnhhexp + illness + insurance + (1|commune)", "negative_binomial", TMB
    ),
    "patents": RealModel(
        "sandwich/InstInnovation",
        "patents ~ log(sales) + sp500 + (1|industry) + (1|company) + (1|year)",
        "poisson",
        TMB,
    ),
    "earnings": RealModel("AER/CPSSW8", "log(earnings) ~ s(age) + s(education) + gender + region", "gaussian", MGCV),
    "contacts": RealModel(
        "Ecdat/DoctorContacts", "mdu ~ s(age) + s(ndisease) + s(linc) + health + sex", "negative_binomial", MGCV
    ),
}
