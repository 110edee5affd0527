"""The `reason` of a replayed message, which is also where the id of its copy is stored."""

import re


def reason(copy_id: str, batch_id: str | None) -> str:
    by = f' by batch "{batch_id}"' if batch_id else ""
    return f'It was replayed as "{copy_id}"{by}.'


def copy_named_in(reason: str | None) -> str | None:
    found = re.fullmatch(r'It was replayed as "(.*?)"( by batch ".*")?\.', reason or "", re.DOTALL)
    return found[1] if found else None
