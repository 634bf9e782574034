"""The model card that goes to the Hub with a policy."""

import re
from typing import Any

from jinja2 import Environment

from composer.policy.spec import Spec
from composer.recipe.schema import Reevaluation
from composer.system.hub_ids import is_hub_id

CARD = """\
# {{ repo | code }}

A robot policy trained with Policy Composer on {{ data | code }}.
At every step it shows which objects it is using and which motion it is making.

## Use

```python
import composer

policy = composer.load("{{ repo }}")
policy.reset()
step = policy.act({"images": images, "state": state, "instruction": instruction})
```

With Policy Composer's LeRobot plugin, give `lerobot-rollout` the option `--policy.path={{ repo }}`.

## Inputs and outputs

{% for camera, size in spec.cameras.items() %}
- Camera {{ camera | code }}: uint8, {{ spec.recorded.get(camera, size) | join(" x ") }} x 3
{% endfor %}
- State: {{ spec.state_names | codes or spec.state ~ " columns" }}
- Action: {{ spec.action_names | codes or spec.action ~ " columns" }}, in the data's own units
{% if spec.robot_fps %}
- Rate: {{ "%g" % spec.robot_fps }} actions a second
{% endif %}
{% if spec.bounds.only_instruction %}
- Instruction: {{ spec.bounds.only_instruction | code }}
{% elif spec.bounds.things %}
- Instructions about: {{ spec.bounds.things | codes }}
{% endif %}
- Skills: {{ spec.skills | codes }}
- Action head: {{ settings.head.kind | code }}, with chunks of {{ settings.head.horizon }} actions

## Results

{% if results.get("success") is not none %}
It succeeded in {{ results.success | percent }} of {{ results.episodes }} simulated episodes \
(95% interval {{ results.interval | map("percent") | join(" to ") }}).
{% else %}
No success rate has been measured.
{% endif %}
{% if (results.get("offline") or {}).get("error") %}

Its error on held-out episodes, in standard deviations of the actions, and that of the controls:

{% for name, error in results.offline.error.items() if error is number %}
- {{ name | code }}: {{ "%.3f" % error }}
{% endfor %}
{% endif %}

## Limits

The policy knows only the robot, the cameras and the scenes of its demonstrations. It does not
avoid collisions. Its files include frozen pretrained models, whose own licences apply.
"""


def model_card(repo: str, spec: Spec, settings: Reevaluation, results: dict[str, Any]) -> str:
    """Markdown with the Hub's metadata. `results` are the run's, or empty."""
    from huggingface_hub import ModelCardData

    root = settings.data.root or ""
    metadata = ModelCardData(
        library_name="policy-composer",
        pipeline_tag="robotics",
        tags=["robotics", "imitation-learning"],
        datasets=[root.partition("@")[0]] if is_hub_id(root) else None,
    )
    markdown = Environment(trim_blocks=True, keep_trailing_newline=True)
    markdown.filters |= {
        "code": _code,
        "codes": lambda texts: ", ".join(map(_code, texts)),
        "percent": "{:.1%}".format,
    }
    data = spec.data.partition(", from ")[0] or "demonstrations"
    body = markdown.from_string(CARD).render(
        repo=repo, spec=spec, settings=settings, results=results, data=data
    )
    return f"---\n{metadata.to_yaml()}\n---\n\n{body}"


def _code(text: str) -> str:
    """A code span, inside which Markdown and HTML are plain text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, space = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{space}{' '.join(text.split())}{space}{fence}"
