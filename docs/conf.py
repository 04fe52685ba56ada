"""Sphinx's settings. The source folder is the repository's root, so a relative link means the same in both."""

import sys
from pathlib import Path

import pmglm

sys.path.insert(0, str(Path(__file__).parent))

project = "pmglm"
release = pmglm.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx_design",
    "extensions.api",
    "extensions.front_page",
    "extensions.gallery",
    "extensions.outputs",
]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**", "notebooks/*.ipynb"]
exclude_patterns = [".*", "**/.*", "build", "docs/index.md"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False  # so that prices are not mathematics
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes alone, since a quotation mark may be code

nb_custom_formats = {".md": "extensions.reading.page", ".ipynb": "extensions.reading.notebook"}
nb_execution_mode = "cache"
nb_execution_in_temp = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_mime_priority_overrides = [("html", "text/latex", None)]  # a reader would have to fetch MathJax
nb_output_stderr = "error"

default_role = "code"
add_module_names = False
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"pmglm {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
copybutton_selector = "div:not(.output) > div.highlight > pre"
