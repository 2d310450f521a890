const TIMEOUT_MS = 60_000;
let unauthorized = () => {};

export class ApiError extends Error {
  constructor(status, { code, message }) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function onUnauthorized(listener) {
  unauthorized = listener;
}

async function request(method, path, body) {
  let response;
  let text;
  try {
    response = await fetch(`/api${path}`, {
      method,
      cache: "no-store",
      headers: body ? { "Content-Type": "application/json" } : {},
      body: body ? JSON.stringify(body) : undefined,
      signal: AbortSignal.timeout?.(TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, { code: "offline" });
  }
  if (response.status === 401) unauthorized();

  let answer;
  try {
    answer = text ? JSON.parse(text) : null;
  } catch {
    // A proxy's error page, most likely: Companion itself always answers in JSON.
    throw new ApiError(0, { code: "offline" });
  }
  if (!response.ok) throw new ApiError(response.status, answer?.error ?? { code: "internal" });
  return answer;
}

function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const api = {
  get: (path, query) => request("GET", withQuery(path, query)),
  post: (path, body = {}) => request("POST", path, body),
  put: (path, body) => request("PUT", path, body),
  patch: (path, body) => request("PATCH", path, body),
  delete: (path) => request("DELETE", path),
};
