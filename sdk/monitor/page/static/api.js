// Requests to the monitor.
export class SignedOut extends Error {}

async function request(path, timeoutMs, options = {}) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  if (response.status === 401) throw new SignedOut();
  if (!response.ok && response.status !== 409) throw new Error(response.statusText);
  return response;
}

export const get = async (path, timeoutMs = 10000) => (await request(path, timeoutMs)).json();

export const getPicture = async (path) => createImageBitmap(await (await request(path, 2000)).blob());

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(path, 4000, options)).json();
}

// Gives a function that starts the task, unless it is still running.
export function oneAtATime(task) {
  let running = false;
  return async () => {
    if (running) return;
    running = true;
    await task().catch(() => {});
    running = false;
  };
}
