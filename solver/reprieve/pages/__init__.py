"""Renders self-contained HTML pages. Each extends `base.html`, and whatever it shows is escaped."""

from collections.abc import Iterator
from typing import Any


def render(package: str, template: str, **values: Any) -> Iterator[str]:
    """Yield a page in pieces. The template is in the folder `templates` of `package`."""
    import jinja2  # Most commands write no page.

    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader(__name__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).generate(**values)
