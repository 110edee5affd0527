"""Reading the console's pages and sending their forms, without a browser."""

from lxml import html


def parsed(response, status=200):
    assert response.status_code == status, response.text[-2000:]
    return html.fromstring(response.text)


def text_of(page, path="//main"):
    return " ".join(" ".join(each.text_content() for each in page.xpath(path)).split())


def submit(http, page, button, **typed):
    """Press the first button whose text begins so, and return the answer after any redirect."""
    form = page.xpath("//form[.//button[starts-with(., $text)]]", text=button)[0]
    return http.post(form.action, data=dict(form.form_values()) | typed, follow_redirects=True)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed_in(http, token):
    """Sign in, and return the first page."""
    return http.post("/sign-in", data={"token": token}, follow_redirects=True)
