// Calls to the public API. A request is { method, path, body?, key? }.

import { $ } from "../page/dom.js";

const PAUSES_MS = [250, 1000];
const TIMEOUT_MS = 60_000;
const PASSING_STATUSES = [502, 503, 504];
const NO_REPLY = "The service did not answer, so the picture is not up to date. Your work is kept.";

// `problem` is the service's RFC 9457 reply. A `passing` error may go away by itself.
export class ServiceError extends Error {
  constructor(message, problem = {}, passing = false) {
    super(message);
    Object.assign(this, { problem, passing });
  }
}

export const apiKey = () => $("key").value.trim();
export const urlOf = (path) => new URL(`v1/${path}`, document.baseURI).href;

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function keyError() {
  $("key-form").hidden = false;
  const message = apiKey()
    ? "That API key was not accepted. Correct it at the top of the page."
    : "This service needs an API key. Enter it at the top of the page.";
  return new ServiceError(message, { code: "unauthorized" });
}

async function attempt({ method, path, body, key }) {
  if (/[^!-~]/.test(apiKey())) throw keyError(); // No key is like that, and no header can be.
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers = {};
  if (body) headers["Content-Type"] = isJson ? "application/json" : "application/octet-stream";
  if (key) headers["Idempotency-Key"] = key;
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  let reply, text;
  try {
    reply = await fetch(urlOf(path), {
      method,
      headers,
      body: isJson ? JSON.stringify(body) : body,
      signal: AbortSignal.timeout(TIMEOUT_MS),
      keepalive: method === "DELETE", // So that it can outlive the page.
    });
    text = await reply.text();
  } catch {
    throw new ServiceError(NO_REPLY, {}, true);
  }
  const content =
    reply.headers.get("Content-Type")?.includes("json") && text ? JSON.parse(text) : {};
  if (reply.ok) return content;
  if (reply.status === 401) throw keyError();
  const message = content.detail ?? `The service failed, with HTTP status ${reply.status}.`;
  throw new ServiceError(
    message,
    { ...content, status: reply.status },
    PASSING_STATUSES.includes(reply.status),
  );
}

// Tries again after a passing fault. That is safe, since a write repeats its idempotency key.
export async function call(request) {
  for (const pause of PAUSES_MS) {
    try {
      return await attempt(request);
    } catch (error) {
      if (!error.passing || !navigator.onLine) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  return attempt(request);
}
