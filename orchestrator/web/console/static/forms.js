// Applies a form's conditions while it is being filled in. The server evaluates them, and only the components that it
// draws differently are replaced.

let latestLook = 0;

async function applyConditions(form) {
  const look = ++latestLook;
  const body = new URLSearchParams(new FormData(form));
  body.set("action", "refresh");
  const response = await fetch(form.getAttribute("action"), { method: "POST", body }).catch(() => null);
  const text = response?.ok && (await response.text());
  if (!text || look !== latestLook) return;
  const page = new DOMParser().parseFromString(text.slice(text.indexOf("<body>")), "text/html");
  if (!page.querySelector("[data-conditions]")) return;
  for (const part of form.querySelectorAll(".part")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || !part.isConnected || fresh.dataset.state === part.dataset.state) continue;
    const focused = part.contains(document.activeElement) && document.activeElement;
    part.replaceWith(fresh);
    const same = focused && [...fresh.querySelectorAll("[name]")].find((each) => each.name === focused.name);
    if (same && !same.matches("[type=radio], [type=checkbox], button")) same.value = focused.value;
    if (same) same.focus();
  }
  form.elements.prefilled.value = page.querySelector("[name=prefilled]").value;
}

document.querySelector("[data-conditions]")?.addEventListener("change", (event) => applyConditions(event.currentTarget));

