import re

from markdown_it import MarkdownIt

from composer.evaluation.table import comparison

COSTS = {"latency_ms": 1, "parameters": 1, "head_parameters": 1, "jitter": 0}
RESULTS = {"success": 1.0, "per_episode": [{"success": True}], "costs": COSTS, "measures": {}}


def test_the_table_shows_every_arm_and_test_as_it_was_written():
    arm = r"data.root=a|b\|c/*x*/_y_/`z`/[d](e)/<i> data.cameras=[top]"
    test = "evaluation.instruction='finish the evaluation.'"
    page = MarkdownIt("gfm-like", {"linkify": False}).render(comparison({arm: {test: [RESULTS]}}))
    cells = re.findall("<td>(.*)</td>", page)
    assert cells[:2] == [arm.replace("<i>", "&lt;i&gt;"), test] and cells[2].startswith("100.0")
