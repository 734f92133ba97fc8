"""The Jinja environment, and the values that the templates render."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
import pydantic_core
from markupsafe import Markup

from hpo.report.figures.axes import Figure


def _encode_script_json(content: Any) -> Markup:
    """Encode JSON for a script element. Without `<`, the content cannot close the element."""
    text = pydantic_core.to_json(content, inf_nan_mode="strings").decode()
    return Markup(text.replace("<", r"\u003c"))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("hpo.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_ENVIRONMENT.filters["script_json"] = _encode_script_json


def render_template(name: str, /, **context: Any) -> str:
    return _ENVIRONMENT.get_template(name).render(context)


@dataclass(frozen=True)
class CaptionedFigure:
    name: str
    caption: str
    content: Figure


@dataclass(frozen=True)
class FigureGrid:
    """Figures under one caption and legend, in as many columns as the screen has room for."""

    name: str
    caption: str
    panels: Mapping[str, Figure]  # by title

    def collect_legend(self) -> dict[str, str]:
        """Return the color of each trace name."""
        return {
            trace["name"]: (trace.get("marker") or trace.get("line") or {}).get("color")
            or trace["colorscale"][-1][1]
            for panel in self.panels.values()
            for trace in panel["data"]
        }


@dataclass(frozen=True)
class Section:
    """One part of the page: a template in templates/sections, and its variables."""

    template: str
    context: Mapping[str, Any]

    def render(self) -> Markup:
        return Markup(render_template(f"sections/{self.template}.html", **self.context))


def create_figure_section(
    title: str, *figures: CaptionedFigure | FigureGrid, message: str = ""
) -> Section:
    return Section("figures", {"title": title, "figures": figures, "message": message})
