export const byId = (id) => document.getElementById(id);

// Text only ever goes in as text, so a camera's or an operator's name cannot become markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A node that is left alone keeps its selection, and is not read out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const joined = (parts) => parts.filter(Boolean).join(" · ");

export function listCameras(select, names, ...first) {
  const chosen = select.value;
  select.replaceChildren(...first, ...names.map((name) => new Option(name, name)));
  if (names.includes(chosen)) select.value = chosen;
}
