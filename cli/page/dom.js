// The only ways to build the page and to reach the server. Strings become text nodes, never markup.

/**
 * @param {string} kind A tag, with its classes after dots: `span.tag.deny`.
 * @param {...(Node | string | null | false)} children
 * @returns {HTMLElement}
 */
export function element(kind, ...children) {
  const [tag = "div", ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} id
 * @param {HTMLElement[]} items
 * @param {string} otherwise What an empty list says.
 * @returns {void}
 */
export function fillList(id, items, otherwise) {
  byId(id).replaceChildren(...(items.length ? items : [element("li.quiet", otherwise)]));
}

/**
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(
    `api/${path}`,
    body && { method: "POST", headers, body: JSON.stringify(body) },
  );
  if (response.status === 409) throw new Error((await response.json()).error);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function cause(error) {
  return error instanceof Error ? error.message : String(error);
}
