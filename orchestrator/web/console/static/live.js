// Keeps the regions marked data-live up to date, leaves when the session ends, and puts the search on "/".
// Every page works without it.

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.select();
  }
});

// A form in which somebody has typed is sent without its token. That does nothing, and the sign-in page keeps the text.
async function leaveIfSignedOut() {
  const answer = await fetch("/session").catch(() => null);
  if (answer?.status !== 401) return;
  const forms = [...document.querySelectorAll("form[method=post]")];
  const begun = forms.find((form) => [...form.elements].some((field) => edited.has(field)));
  if (!begun) return location.replace(location.pathname + location.search);
  begun.elements.form_token.value = "";
  HTMLFormElement.prototype.submit.call(begun);
}

if (document.getElementById("sign-out")) {
  setInterval(leaveIfSignedOut, 5000);
  addEventListener("visibilitychange", () => document.hidden || leaveIfSignedOut());
  addEventListener("pageshow", (event) => event.persisted && leaveIfSignedOut());
}

async function refresh(regions) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (response.status === 401 && document.getElementById("sign-out")) await leaveIfSignedOut();
  if (!response.ok) throw new Error(response.statusText);
  // Parsing the page's own style again would be reported as a breach of the content security policy.
  const text = await response.text();
  const page = new DOMParser().parseFromString(text.slice(text.indexOf("<body>")), "text/html");
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (fresh) update(region, fresh);
  }
}

const liveRegions = () => document.querySelectorAll("[data-live]");

// The first looks come quickly, because a page that follows a repair is about to change.
// A page that is slow to make is asked for less often.
for (let pause = 500, took = 0; liveRegions().length; pause = Math.min(pause * 2, 5000)) {
  await new Promise((resolve) => setTimeout(resolve, Math.max(pause, Math.min(5 * took, 30000))));
  if (document.hidden) continue;
  const began = performance.now();
  const updated = await refresh(liveRegions()).then(() => true, () => false);
  document.getElementById("stale").hidden = updated;
  took = performance.now() - began;
}
