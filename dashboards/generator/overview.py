"""The overview: commands, blocks, sandboxes and the supervisor's health."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard
from grafana_foundation_sdk.builders.stat import Panel

from dashboards.generator.panels import HOST, board, figure, graph, marks, switch

_SUPERVISOR = f'job="stockade", {HOST}'


def overview() -> Dashboard:
    lines = [
        _headlines(),
        _health(),
        "Commands",
        [
            graph("Commands", "Runs and execs, by outcome.", "cpm", _per_minute("runs", "outcome")),
            graph("Duration", "From the start of a command to its end.", "s", _quantiles("run_duration")),
            graph("Pool", "A hit found a process waiting for it.", "cpm", _per_minute("pool", "kind", "result")),
        ],
        [
            graph("Blocks", "By policy rule, or the gate's reason.", "cpm", _blocks()),
            graph(
                "Fallbacks", "Runs without Docker. none is the bare host.", "cpm", _per_minute("fallbacks", "isolation")
            ),
            graph("Timeouts", "Commands killed at their timeout.", "cpm", _per_minute("timeouts")),
        ],
        [
            graph(
                "Queue",
                "Runs that wait for a place or for memory, and runs that have one.",
                "short",
                {"waiting": f"sum({_of('run_queue_length')})", "admitted": f"sum({_of('runs_admitted')})"},
            ),
            graph("Wait", "From a run's arrival to its admission.", "s", _quantiles("run_queue_wait")),
            graph("Unread output", "Kept for slow readers.", "bytes", {"{{instance}}": _of("output_backlog_bytes")}),
        ],
        "Sandboxes",
        [
            graph("Sandboxes", "By state.", "short", {"{{state}}": f"sum by (state) ({_of('sandboxes')})"}),
            graph("Expiries", "Sandboxes ended by their TTL or idle timeout.", "cpm", _per_minute("ttl_expirations")),
            graph("TTL lateness", "How long agents outlived their deadline.", "s", _quantiles("ttl_lateness")),
            graph("Drift", "Departures from the plan, by what was done.", "cpm", _per_minute("drift", "action")),
        ],
        [
            graph("CPU", "The ten busiest agents, in cores.", "short", _top(_rate("sandbox_cpu_seconds_total"))),
            graph("Memory", "The ten largest agents.", "bytes", _top(_of("sandbox_memory_bytes"))),
        ],
        "Supervisor",
        [
            graph(
                "Supervisor CPU",
                "As a share of one core.",
                "percentunit",
                {"{{instance}}": f"rate(process_cpu_seconds_total{{{_SUPERVISOR}}}[$__rate_interval])"},
            ),
            graph(
                "Supervisor memory",
                "Resident memory of its process.",
                "bytes",
                {"{{instance}}": f"process_resident_memory_bytes{{{_SUPERVISOR}}}"},
            ),
            graph("Sweep", "Time to check every sandbox.", "s", {"{{instance}}": _of("reconcile_duration_seconds")}),
            graph(
                "Free disk", "For the home and the volumes.", "bytes", {"{{instance}} {{disk}}": _of("disk_free_bytes")}
            ),
        ],
    ]
    expiries = marks("Expiry", "orange", f"sum({_rise('ttl_expirations_total', '70s')}) > 0", "A sandbox expired.")
    made = board("stockade-overview", "Stockade: overview", "Commands, blocks, sandboxes and health.", lines)
    return made.annotation(expiries.step("1m")).annotation(drift_marks("Drift"))


def drift_marks(name: str) -> AnnotationQuery:
    rise = _rise("drift_total", "70s", 'action="detected"')
    return marks(name, "red", f"sum by (kind) ({rise}) > 0", "{{kind}}").tag_keys("kind").step("1m")


def _headlines() -> list[Panel]:
    def total(title: str, what: str, key: str, colour: str) -> Panel:
        query = f"sum({_rise(f'{key}_total', '$__range')})"
        return figure(title, f"{what}, in the time shown.", "short", query, colours={None: "text", 1: colour})

    return [
        total("Runs", "Runs and execs, refused ones included", "runs", "text"),
        total("Fallbacks", "Runs without Docker", "fallbacks", "red"),
        total("Blocks", "Refusals by the policy and by gates", "blocks", "orange"),
        total("Timeouts", "Commands killed at their timeout", "timeouts", "orange"),
    ]


def _health() -> list[Panel]:
    def sandboxes(state: str) -> str:
        return f'sum(stockade_sandboxes{{{HOST}, state="{state}"}})'

    age = f"max(time() - ({_of('last_reconcile_timestamp_seconds')} > 0))"
    attention = {None: "text", 1: "orange"}
    return [
        switch("Supervisor", "Whether it can be scraped.", f"min(up{{{_SUPERVISOR}}})", off="down", on="up"),
        switch("Engine", "Whether Docker, or the cluster, answers.", f"min({_of('engine_up')})", off="down", on="up"),
        figure("Last sweep", "Since every sandbox was checked.", "s", age, colours={None: "green", 130: "red"}),
        figure("Running", "Sandboxes running now.", "short", sandboxes("running")),
        figure("Quarantined", "Stopped for drift beyond repair.", "short", sandboxes("quarantined"), colours=attention),
        figure(
            "Approvals",
            "Commands waiting for a person.",
            "short",
            f"sum({_of('approvals_pending')})",
            colours=attention,
        ),
    ]


def _of(key: str, *matchers: str) -> str:
    return f"stockade_{key}{{{', '.join((HOST, *matchers))}}}"


def _rate(key: str) -> str:
    return f"rate({_of(key)}[$__rate_interval])"


def _rise(key: str, window: str, *matchers: str) -> str:
    """The journal's counters never reset, so this is exact, where increase() would extrapolate."""
    samples = f"{_of(key, *matchers)}[{window}]"
    return f"max_over_time({samples}) - min_over_time({samples})"


def _per_minute(key: str, *labels: str) -> dict[str, str]:
    legend = " ".join(f"{{{{{label}}}}}" for label in labels) or key.replace("_", " ")
    grouping = f" by ({', '.join(labels)}) " if labels else ""
    return {legend: f"60 * sum{grouping}({_rate(f'{key}_total')})"}


def _blocks() -> dict[str, str]:
    """Dozens of reasons start at zero, and would fill the legend."""
    counted = f"sum by (source, reason) ({_of('blocks_total')}) > 0"
    return {legend: f"{query} and {counted}" for legend, query in _per_minute("blocks", "source", "reason").items()}


def _quantiles(key: str) -> dict[str, str]:
    buckets = f"sum by (le) ({_rate(f'{key}_seconds_bucket')})"
    return {f"p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 95, 99)}


def _top(query: str) -> dict[str, str]:
    return {"{{sandbox}}": f"topk(10, {query})"}
