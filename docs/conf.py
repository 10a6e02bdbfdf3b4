"""Sphinx settings for the manual."""

project = "fairorth"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme = "furo"
html_title = "fairorth"
html_show_copyright = False
smartquotes = False  # quoted parameter values must survive copying


def setup(app):
    """Keep each figure on one line with its spread."""

    def bind(app, name, source):
        source[0] = source[0].replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")

    app.connect("source-read", bind)
