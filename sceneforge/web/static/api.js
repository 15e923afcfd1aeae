// Calls to the server. A failure is an Error with the server's `message`, and perhaps its `kind` and `line`.

const activity = document.getElementById("activity");
const uploads = new WeakMap();
let pending = 0;
let slow;

export const about = await (await fetch("api/about")).json();

function count(change) {
  pending += change;
  if (pending === 1 && change > 0) slow = setTimeout(() => (activity.textContent = "Working"), 300);
  if (pending === 0) {
    clearTimeout(slow);
    activity.replaceChildren();
  }
}

/** Gives the answer's JSON, or a Blob if it is a file. */
export async function call(route, request) {
  count(1);
  try {
    const body = request instanceof Blob ? request : JSON.stringify(request);
    const response = await fetch(`api/${route}`, { method: "POST", body }).catch(() => {
      throw new Error("The server does not answer. Start `sceneforge serve` again; your work is kept.");
    });
    const isJson = response.headers.get("content-type") === "application/json";
    if (response.ok) return await (isJson ? response.json() : response.blob());
    const message = `The server failed (${response.status}); its terminal says why. Your work is kept.`;
    throw Object.assign(new Error(message), isJson && (await response.json()), { status: response.status });
  } finally {
    count(-1);
  }
}

/** A call about a file, which is uploaded if the server does not have it, as after a restart. */
export async function callWith(blob, route, request) {
  if (uploads.has(blob)) {
    try {
      return await call(route, { ...request, file: uploads.get(blob) });
    } catch (error) {
      if (error.status !== 410) throw error;
    }
  }
  uploads.set(blob, await call("upload", blob));
  return call(route, { ...request, file: uploads.get(blob) });
}

export function requireUploadable(file) {
  if (file.size > about.maxUploadBytes) {
    throw new Error(`${file.name}: is larger than the editor's limit of ${about.maxUploadBytes / 2 ** 20} MiB`);
  }
}

export const isImageName = (name) => about.imageSuffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

/** Wraps `task` so that one run goes at a time, and all calls made during it become one more. */
export function coalesced(task) {
  let running = null;
  let wanted = false;
  async function run() {
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    wanted = true;
    return (running ??= run());
  };
}
