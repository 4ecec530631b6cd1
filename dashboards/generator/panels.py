"""The few kinds of panel that the dashboards use, and the frame that they share."""

import itertools
import string
from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models

SOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${datasource}")
HOST = 'instance=~"$instance"'
Panel = TypeVar("Panel", stat.Panel, timeseries.Panel)


def figure(
    title: str, description: str, unit: str, query: str, *, colours: Mapping[float | None, str] | None = None
) -> stat.Panel:
    """One number. `colours` gives the colour from each value upwards, with None for the lowest."""
    steps = [models.Threshold(value, colour) for value, colour in (colours or {None: "text"}).items()]
    return (
        _described(stat.Panel(), title, description, unit)
        .with_target(_target("A", query, title).instant())
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(common_models.BigValueColorMode.VALUE)
        .graph_mode(common_models.BigValueGraphMode.NONE)
        .height(4)
    )


def switch(title: str, description: str, query: str, *, off: str, on: str) -> stat.Panel:
    words = {"0": models.ValueMappingResult(text=off), "1": models.ValueMappingResult(text=on)}
    return figure(title, description, "none", query, colours={None: "red", 1: "green"}).mappings(
        [models.ValueMap(words)]
    )


def graph(title: str, description: str, unit: str, queries: Mapping[str, str]) -> timeseries.Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(common_models.LegendDisplayMode.LIST)
    panel = (
        _described(timeseries.Panel(), title, description, unit)
        .legend(legend.placement(common_models.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(common_models.TooltipDisplayMode.MULTI))
        .min(0)
        .fill_opacity(10)
        .height(8)
    )
    for letter, (name, query) in zip(string.ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_target(letter, query, name).range())
    return panel


def marks(name: str, colour: str, query: str, text: str) -> dashboard.AnnotationQuery:
    marked = dashboard.AnnotationQuery().name(name).datasource(SOURCE).enable(True).icon_color(colour)
    return marked.expr(query).title_format(name).text_format(text)


def choice(name: str, series: str) -> dashboard.QueryVariable:
    """A variable with the values of one label."""
    return (
        dashboard.QueryVariable(name)
        .label(name.title())
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def board(
    uid: str, title: str, description: str, lines: Sequence[str | Sequence[stat.Panel | timeseries.Panel]]
) -> dashboard.Dashboard:
    """Each line is a heading, or panels that share the width."""
    link = dashboard.DashboardLink("Stockade").type(models.DashboardLinkType.DASHBOARDS).tags(["stockade"])
    made = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["stockade"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(link.keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choice("instance", 'up{job="stockade"}').multi(True).include_all(True))
    )
    numbers = itertools.count(1)
    for line in lines:
        if isinstance(line, str):
            made.with_row(dashboard.Row(line).id(next(numbers)))
            continue
        for panel in line:
            made.with_panel(panel.id(next(numbers)).span(24 // len(line)))
    return made


def _described(panel: Panel, title: str, description: str, unit: str) -> Panel:
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def _target(letter: str, query: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(query).legend_format(legend)
