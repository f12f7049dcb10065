"""Sphinx's settings. Neither the build nor the pages need a network."""

import os
import re
import sys
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.util.inspect import signature, stringify_signature

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import sksoftmargin.costs  # SciPy cannot be imported while the mock of PyTorch is in place.

project = "sksoftmargin"
release = sksoftmargin.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

nitpicky = True
nitpick_ignore_regex = [
    ("py:.*", r"(csv|numpy|pandas|scipy|sklearn)(\..*)?"),
    ("py:obj", r"\w+_"),  # numpydoc links the fitted attributes that are properties
]

autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

# The examples on real data run only where their data sets are at hand.
data = Path(os.environ.get("SKSOFTMARGIN_DATA", ""))
needs = {"text_entities": "wnut17", "recording": "hapt"}
unless = "".join(f"(?!{name})" for name, folder in needs.items() if not (data / folder).is_dir())
sphinx_gallery_conf = {
    "filename_pattern": r"[\\/]plot_" + unless,
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"[\\/](?!plot_)[^\\/]*$",
    "subsection_order": [
        f"../examples/{name}" for name in ("text", "tables", "structures", "losses")
    ],
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"navbar_align": "left", "secondary_sidebar_items": ["page-toc"]}
html_sidebars = {"index": [], "quickstart": []}
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_show_sourcelink = False
html_math_renderer = "mathml"


def write_mathml(translator, node):
    """Browsers draw MathML by themselves, where MathJax would be fetched from another site."""
    is_block = isinstance(node, nodes.math_block)
    mathml = tex2mathml(node.astext(), as_block=is_block)
    translator.body.append(f'<div class="formula">{mathml}</div>' if is_block else mathml)
    raise nodes.SkipNode


def unlink_inherited(app, env, node, text):
    """Docstrings inherited from scikit-learn point into its manual; keep their words."""
    return text if "docstring of sklearn." in (node.source or "") else None


def escape_shapes(app, what, name, obj, options, lines):
    """In a type such as ``ndarray of shape (n_iter_,)``, the underscore would make a link."""
    for index, line in enumerate(lines):
        names, colon, kind = line.partition(" : ")
        lines[index] = names + colon + re.sub(r"(?<=[a-z])_(?=[,)])", r"\\_", kind)


def show_init(app, what, name, obj, options, arguments, returns):
    """A subclass of a mock would show the arguments of the mock's ``__new__``."""
    if name == "sksoftmargin.torch.CRF":
        own = signature(obj.__init__, bound_method=True)
        return stringify_signature(own, show_annotation=False, show_return_annotation=False), None


def setup(app):
    app.connect("autodoc-process-signature", show_init, priority=0)
    app.connect("autodoc-process-docstring", escape_shapes, priority=0)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("missing-reference", unlink_inherited)
