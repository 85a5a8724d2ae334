// Describes the page as views, and brings the document into line with them.
//
// Text only ever becomes a text node: the page's policy forbids innerHTML. A node that is still
// wanted is changed in place, so a live update keeps the scroll position, selection and focus.

class View {
  constructor(tag, className, props, children) {
    Object.assign(this, { tag, className, props, children });
  }
}

/**
 * h("div.card.wide", {title: "…"}, ...children). The properties may be left out.
 * A `key` tells an item from its neighbours in a list. `drawn` is called with the node.
 */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new View(tag || "div", classes.join(" "), props, children);
}

/** A view whose children are drawn again only when one of `inputs` is another value. */
const cached = (selector, inputs, draw) => Object.assign(h(selector), { inputs, draw });

function render(parent, children) {
  const before = parent.nodesByKey ?? new Map();
  const now = (parent.nodesByKey = new Map());
  eachChild(children, "", (child, key) => {
    while (now.has(key)) key += "+";
    const isText = !(child instanceof View);
    const node = before.get(key) ?? (isText ? new Text() : document.createElement(child.tag));
    if (!isText) update(node, child);
    else if (node.data !== String(child)) node.data = child;
    now.set(key, node);
  });
  for (const [key, node] of before) if (!now.has(key)) node.remove();
  let previous = null;
  for (const node of now.values()) {
    const expected = previous ? previous.nextSibling : parent.firstChild;
    if (node !== expected) parent.insertBefore(node, expected);
    previous = node;
  }
}

/** A child's key is its place among the nested lists, so one that is left out shifts no other. */
function eachChild(children, path, visit) {
  children.forEach((child, at) => {
    if (Array.isArray(child)) eachChild(child, `${path}${at}.`, visit);
    else if (child) visit(child, `${path}${child.props?.key ?? at} ${child.tag}`);
  });
}

function update(node, view) {
  const old = node.view;
  node.view = view;
  view.node = node;
  if (node.className !== view.className) node.className = view.className;
  if (!view.draw) render(node, view.children);
  else if (!old?.inputs || view.inputs.some((input, at) => input !== old.inputs[at]))
    render(node, [view.draw()]);
  for (const name in { ...old?.props, ...view.props })
    if (view.props[name] !== old?.props[name]) setProperty(node, name, view.props[name]);
  view.props.drawn?.(node);
}

function setProperty(node, name, value) {
  if (name === "key" || name === "drawn") return;
  if (name === "style") Object.assign(node.style, value);
  else if (/^(on[a-z]+|open|value|disabled)$/.test(name)) node[name] = value ?? null;
  else if (value === undefined || value === null) node.removeAttribute(name);
  else node.setAttribute(name, value);
}

/** Asks for the whole page to be drawn again, at once. */
const redraw = () => document.dispatchEvent(new Event("redraw"));
