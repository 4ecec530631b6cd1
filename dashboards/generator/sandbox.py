"""One sandbox in detail: its life, and what it uses beside its limits."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.common import BigValueTextMode

from dashboards.generator.overview import drift_marks
from dashboards.generator.panels import HOST, board, choice, figure, graph, marks


def sandbox() -> Dashboard:
    deadline = _of("expiry_timestamp_seconds")
    left = f"clamp_min({deadline} - time(), 0)"
    state = figure("State", "`stockade inspect` gives the cause.", "none", f"{_of('state')} == 1")
    memory = f"{_of('memory_bytes')} / {_of('memory_limit_bytes')}"
    lines = [
        [
            state.display_name("${__field.labels.state}").text_mode(BigValueTextMode.NAME),
            figure("Time left", "Until the deadline.", "s", left, colours={None: "orange", 300: "text"}),
            figure("Deadline", "When the gate ends the agent.", "dateTimeAsLocal", f"{deadline} * 1000"),
            figure(
                "Memory used", "As a share of the limit.", "percentunit", memory, colours={None: "text", 0.9: "red"}
            ),
        ],
        [
            graph("CPU", "In cores.", "short", {"used": _rate("cpu_seconds_total"), "limit": _of("cpu_limit_cores")}),
            graph(
                "Memory", "Less the cache that can be dropped.", "bytes", _pair("memory_bytes", "memory_limit_bytes")
            ),
            graph("PIDs", "Processes and threads.", "short", _pair("pids", "pids_limit")),
        ],
        [
            graph("Disk", "Its volumes, and any quota.", "bytes", _pair("disk_bytes", "disk_limit_bytes")),
            graph(
                "Egress",
                "Through the gate. up is from the agent.",
                "Bps",
                {"{{direction}}": _rate("egress_bytes_total")},
            ),
            graph("Time left", "A step upwards is an extension.", "s", {"left": left}),
        ],
    ]
    # An on-demand sandbox goes when it expires, so its last deadline is all that is left to mark.
    reached = marks("Deadline reached", "orange", f"(last_over_time({deadline}[1m]) <= time()) * 1000", "{{sandbox}}")
    return (
        board("stockade-sandbox", "Stockade: sandbox", "One sandbox's life, and its use of its limits.", lines)
        .with_variable(choice("sandbox", f"stockade_sandbox_state{{{HOST}}}"))
        .annotation(reached.use_value_for_time(True).step("30s"))
        .annotation(drift_marks("Drift in any sandbox"))
    )


def _of(key: str) -> str:
    return f'stockade_sandbox_{key}{{{HOST}, sandbox="$sandbox"}}'


def _rate(key: str) -> str:
    return f"rate({_of(key)}[$__rate_interval])"


def _pair(used: str, limit: str) -> dict[str, str]:
    return {"used": _of(used), "limit": _of(limit)}
