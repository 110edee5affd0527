"""The processes under load. Each payload carries its own id, so variables show what reached which track."""

from tests.support import drawing as d

ATTEMPTS = 100  # Every fault may use one up.
NUDGES = 3
RIVALS = ("withdrawn", "paid")

# An item takes a message that is bound whole. If `twice`, it first takes one with equal keys, through a mapping.
_ITEMS = d.scope(
    "items",
    d.for_each("item", "=skus", output=("got", "={item: item, first: first, second: id}")),
    d.row(
        d.gateway("exclusive", "turns", otherwise="first"),
        d.receive("first", "confirm", per_item=("itemKey", "=item"), outputs={"first": "=id"}),
        d.receive("second", "confirm", per_item=("itemKey", "=item")),
    ),
    d.link("turns", "second", "=not(twice)"),
)


def _model(version):
    """Version 2 adds timers that never fall due, so a migration arms or closes them and changes no outcome."""

    def limit(activity):
        return [d.chain(d.boundary(f"{activity}_limit", activity, d.timer("P1D")), d.end())] * (version - 1)

    def listen(turn):
        return d.catch(turn, d.on("signal", "bell"), outputs={turn: "=id"})

    return d.bpmn(
        d.process(
            "order",
            d.row(d.job("work", retries=ATTEMPTS), _ITEMS),
            limit("work"),
            limit("items"),
            d.learns("orderKey", "=number"),
        ),
        d.correlation_key("itemKey", {"confirm": "=sku"}),
        d.correlation_key("orderKey", {"confirm": "=order"}),
        d.process(
            "race",
            d.row(d.receive("answered", "answer")),
            d.chain(d.boundary("timeout", "answered", d.timer('="PT" + string(seconds) + "S"')), d.end()),
            d.chain(d.boundary("nudge", "answered", d.timer(f"R{NUDGES}/PT1S", "Cycle"), interrupts=False), d.end()),
            limit("answered"),
        ),
        d.message("answer", "=number"),
        d.process(
            "listener", d.row(d.scope("listening", d.row(listen("heard"), listen("heard_again")))), limit("listening")
        ),
        d.process(
            "offer",
            d.chain(d.start("offered"), d.gateway("eventBased", "either")),
            [d.chain("either", d.catch(name, d.on("message", name)), d.end()) for name in RIVALS],
            [d.chain("either", d.catch("limit", d.timer("P1D")), d.end())] * (version - 1),
        ),
        [d.message(name, "=number") for name in RIVALS],
        d.process("chore", d.row(d.job("work_alone", type="work", retries=ATTEMPTS))),
    )


VERSIONS = (_model(1), _model(2))
