"""An episode's trace, beside its intervention if it has one: as text, as files or in a notebook."""

import html
from dataclasses import dataclass
from pathlib import Path

from composer.trace.page import page_html, write_page
from composer.trace.picture import draw_trace
from composer.trace.timeline import timeline
from composer.trace.trace import Trace
from composer.trace.video import write_video

FRAME_STYLE = "width: 100%; height: 760px; border: 0; resize: vertical"


@dataclass(frozen=True, repr=False)
class Explanation:
    episode: int
    trace: Trace
    intervention: Trace | None = None
    changes: str = ""
    """What the intervention changed, in words."""

    def __repr__(self) -> str:
        return "\n\n".join(timeline(title, trace) for title, trace in self._titled.items())

    def _repr_html_(self) -> str:
        """The page, in a frame whose script can reach neither the notebook nor its kernel."""
        page = html.escape(page_html(self._titled))
        return (
            f'<iframe title="Trace" sandbox="allow-scripts" style="{FRAME_STYLE}" srcdoc="{page}">'
            "</iframe>"
        )

    def save(self, folder: str | Path) -> None:
        """Writes the page, and each trace's video, picture and files for programs."""
        out = Path(folder).expanduser()
        for name, trace in zip(("trace", "intervention"), self._titled.values(), strict=False):
            trace.save(out / name)
            write_video(trace, out / f"{name}.mp4")
            draw_trace(trace, out / f"{name}.png")
        write_page(self._titled, out / "trace.html")

    @property
    def _titled(self) -> dict[str, Trace]:
        changed = {self.changes: self.intervention} if self.intervention else {}
        return {f"Episode {self.episode}": self.trace, **changed}
