// Brings a part of the page up to date in place, so that the focus, open drawers and typed text stay as they are.

const edited = new WeakSet();
addEventListener("input", (event) => edited.add(event.target));

const isBegun = (form) => form.hasAttribute("data-returned") || [...form.elements].some((field) => edited.has(field));

// A form is known by what it acts on, so an update never points one at something else.
function identityOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const hidden = (name) => node.querySelector(`input[name=${name}]`)?.value;
  if (node.matches("form")) return `form ${hidden("action")} ${hidden("target")}`;
  if (node.matches("details")) return `details ${hidden("action")} ${hidden("target")}`;
  return `${node.nodeName} ${node.getAttribute("id") ?? node.getAttribute("data-key") ?? node.classList[0]}`;
}

// What somebody has typed or is about to confirm stays, with a note. The server says what has become of it.
function withdraw(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.remove();
  const asking = [node, ...node.querySelectorAll("details")].filter((each) => each.matches("details.asks[open]"));
  const forms = [node, ...node.querySelectorAll("form")].filter((each) => each.matches("form") && isBegun(each));
  const kept = [...asking, ...forms.filter((form) => !asking.some((each) => each.contains(form)))];
  if (!kept.length) return node.remove();
  const focused = document.activeElement;
  const box = Object.assign(document.createElement("div"), { className: "outdated" });
  const note = Object.assign(document.createElement("p"), { textContent: "Things have moved on since you opened this." });
  node.replaceWith(box);
  box.append(note, ...kept);
  if (box.contains(focused)) focused.focus({ preventScroll: true });
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  if (old.matches("form") && (isBegun(old) || old.querySelector("[name=prefilled]"))) return;
  if (old.matches("tbody:has(button:hover)")) return; // Another row's button must not slide under the pointer.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

function updateChildren(old, fresh) {
  const current = () => [...old.childNodes].filter((node) => !node.classList?.contains("outdated"));
  const spare = new Map();
  for (const node of current()) {
    const identity = identityOf(node);
    if (!spare.has(identity)) spare.set(identity, []);
    spare.get(identity).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [spare.get(identityOf(node))?.shift(), node]);
  [...spare.values()].flat().forEach(withdraw);

  // Moving an element would take the focus from it, so text is placed around the elements that stay.
  for (const [known, node] of pairs) if (known) update(known, node);
  const wanted = pairs.map(([known, node]) => known ?? node);
  let before = null;
  for (const node of wanted) {
    const follows = before ? before.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING : true;
    const stays = node.parentNode === old && node.nodeType === Node.ELEMENT_NODE && follows;
    const next = before ? before.nextSibling : old.firstChild;
    if (!stays && node !== next) old.insertBefore(node, next);
    before = node;
  }
}
