// The user's files and edits, kept in the browser so that they outlive a reload and the server.

const VERSION = 1;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () =>
      reject(new Error(`The browser cannot keep your work: ${request.error?.message ?? "its storage is full"}`));
  });

let database;

function connect() {
  const request = indexedDB.open("sceneforge", VERSION);
  request.onupgradeneeded = () => ["documents", "files"].forEach((name) => request.result.createObjectStore(name));
  return settled(request);
}

async function transact(act, mode = "readonly") {
  const transaction = (await (database ??= connect())).transaction(["documents", "files"], mode);
  const request = act(transaction.objectStore("documents"), transaction.objectStore("files"));
  await settled(transaction);
  return request?.result;
}

/** The documents of one view, the last used first. */
export async function documentsOf(kind) {
  const all = await transact((documents) => documents.getAll());
  return all.filter((each) => each.kind === kind).sort((a, b) => b.used - a.used);
}

export const documentAt = (key) => transact((documents) => documents.get(key));

export const fileAt = (key) => transact((_, files) => files.get(key));

export const keep = (doc, file = null) =>
  transact((documents, files) => {
    documents.put({ ...doc, used: Date.now() }, doc.key);
    if (file) files.put(file, doc.key);
  }, "readwrite");

export const forget = (key) => transact((...stores) => stores.forEach((store) => store.delete(key)), "readwrite");
