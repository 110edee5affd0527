"""The models that the command line's tests deploy."""

from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    job,
    message,
    on,
    process,
    receive,
    row,
    timer,
)

INVOICE = bpmn(
    process("invoice", row(receive("wait", "paid")), chain(boundary("late", "wait", timer("P2D")), end("overdue"))),
    message("paid", "=id"),
)
ORDER = bpmn(
    process("order", row(receive("each", "confirm", for_each("item", "=items")))),
    message("confirm", "=item"),
)
WORK = bpmn(
    process(
        "work",
        row(job("charge", retries=1)),
        chain(boundary("declined", "charge", on("error", "DECLINED")), end("given_up")),
    ),
    process("listener", row(catch("hear", on("signal", "closing")))),
)
BROKEN = bpmn(process("broken", row(catch("soon", timer("15 minutes")), catch("later", timer("tomorrow")))))
DOUBTFUL = bpmn(process("doubtful", row(receive("each", "anything", for_each("item", "=items")))))
