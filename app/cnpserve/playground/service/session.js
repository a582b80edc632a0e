// A session on the service that mirrors points which the page holds.
//
// The page's points are the truth. Whenever the session's contents are in doubt, because it expired
// or a write was never answered, it is given up and made again. So the two cannot drift apart.

import { call, randomId } from "./api.js";

const LIFETIME_SECONDS = 3600;
const POINTS_PER_WRITE = 50_000;
const CURED_BY_A_NEW_SESSION = ["session_not_found", "invalid_retraction", "leap"];

const newPath = () => `sessions/playground-${randomId()}`;

// The rows' values for each of the drivers `names`, with null for what a row lacks.
export function driversOf(names, rows) {
  const column = (index) => rows.map((row) => row?.drivers?.[index] ?? null);
  return names && Object.fromEntries(names.map((name, index) => [name, column(index)]));
}

function contextOf(points, { drivers }) {
  const [x, y] = [points.map((point) => point.x), points.map((point) => point.y)];
  return { x, y, drivers: driversOf(drivers, points) };
}

function write(path, points, options) {
  return { method: "POST", path, body: contextOf(points, options), key: randomId() };
}

// The requests that make a session at `path` and fill it.
function building(path, options, points) {
  const requests = [{ method: "PUT", path, body: { ...options, ttl_seconds: LIFETIME_SECONDS } }];
  for (let start = 0; start < points.length; start += POINTS_PER_WRITE) {
    // Where a long file happens to be cut must not decide whether it is accepted.
    const route = start ? "context?allow_leap=true" : "context";
    requests.push(
      write(`${path}/${route}`, points.slice(start, start + POINTS_PER_WRITE), options),
    );
  }
  return requests;
}

function without(points, others) {
  const unwanted = new Set(others);
  return points.filter((point) => !unwanted.has(point));
}

export class Session {
  #path = null;
  #options = {};
  #points = [];
  #questions = [];

  constructor() {
    addEventListener("pagehide", () => this.#giveUp());
  }

  // Makes the session hold just these points. Each is an { x, y } that is never changed, in a list
  // that is never changed, so what differs from last time is found by identity.
  async hold(options, points) {
    const held = this.#points;
    if (JSON.stringify(options) !== JSON.stringify(this.#options)) this.#giveUp();
    [this.#options, this.#points, this.#questions] = [options, points, []];
    if (!this.#path || points === held) return;
    const [gone, added] = [without(held, points), without(points, held)];
    if (gone.length > held.length / 2 || added.length > POINTS_PER_WRITE) return this.#giveUp();
    try {
      if (gone.length) await call(write(`${this.#path}/retractions`, gone, options));
      if (added.length) await call(write(`${this.#path}/context`, added, options));
    } catch (error) {
      this.#giveUp();
      if (!CURED_BY_A_NEW_SESSION.includes(error.problem?.code)) throw error;
    }
  }

  // A question without a body is a GET.
  async ask(route, body) {
    const question = (path) => ({ method: body ? "POST" : "GET", path: `${path}/${route}`, body });
    this.#questions.push(question);
    try {
      if (this.#path) return await call(question(this.#path));
    } catch (error) {
      if (!CURED_BY_A_NEW_SESSION.includes(error.problem?.code)) throw error;
    }
    await this.#build();
    return call(question(this.#path));
  }

  // A prediction from these points alone, with the session's options.
  askOf(points, question) {
    const { model, drivers, ...options } = this.#options;
    const body = { ...options, context: contextOf(points, { drivers }), ...question };
    const request = { method: "POST", path: `models/${model}/predictions`, body };
    this.#questions.push(() => request);
    return call(request);
  }

  // The requests that would repeat everything since `hold`, in a session of their own.
  replay() {
    const path = newPath();
    const questions = this.#questions.map((question) => question(path));
    return [...building(path, this.#options, this.#points), ...questions];
  }

  async #build() {
    this.#path = newPath();
    try {
      for (const request of building(this.#path, this.#options, this.#points)) await call(request);
    } catch (error) {
      this.#giveUp();
      throw error;
    }
  }

  #giveUp() {
    // If this fails too, the session expires by itself.
    if (this.#path) call({ method: "DELETE", path: this.#path }).catch(() => {});
    this.#path = null;
  }
}
