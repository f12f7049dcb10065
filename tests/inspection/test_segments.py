import pytest

from sksoftmargin.inspection import plot_segments

Figure = pytest.importorskip("matplotlib.figure").Figure


def test_each_run_is_drawn_in_the_colour_of_its_label():
    ax = plot_segments(["_a", "_a", None, "$^$"], ["_a", "c", "c", "_a"], ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    legend = ax.get_legend()
    label_of = {
        tuple(patch.get_facecolor()): text.get_text()
        for patch, text in zip(legend.get_patches(), legend.get_texts())
    }
    drawn = {
        (path.get_extents().y0 > 0.5, *path.get_extents().intervalx, label_of[tuple(colour)])
        for bars in ax.collections
        for colour in bars.get_facecolor()
        for path in bars.get_paths()
    }
    true = {(True, 0, 2, "_a"), (True, 3, 4, "$^$")}
    assert drawn == true | {(False, 0, 1, "_a"), (False, 1, 3, "c"), (False, 3, 4, "_a")}


def test_several_sequences_are_refused():
    with pytest.raises(ValueError, match="one sequence"):
        plot_segments([[1], [2]], [[1], [2]])
