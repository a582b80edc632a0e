// The box of curl commands that repeat what the open tab shows.

import { download } from "../files/download.js";
import { $ } from "../page/dom.js";
import { apiKey, urlOf } from "./api.js";

const SCRIPT = "cnpserve-playground.sh";
const LONGEST_ARGUMENT = 120;
const MOST_VALUES_SHOWN = 10_000;
const requestsByTab = new Map();
let openTab;

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function command({ method, path, body, key }) {
  const words = ["curl -sS"];
  if (method === "PUT") words.push("-X PUT");
  words.push(quoted(urlOf(path)));
  if (apiKey()) words.push('-H "Authorization: Bearer $CNP_API_KEY"');
  if (!body) return words.join(" ");
  words.push("\\\n  -H 'Content-Type: application/json'");
  if (key) words.push(`-H 'Idempotency-Key: ${key}'`); // So pasting twice adds the points once.
  const json = JSON.stringify(body);
  words.push(
    json.length > LONGEST_ARGUMENT ? `-d @- <<'JSON'\n${json}\nJSON` : `-d ${quoted(json)}`,
  );
  return words.join(" ");
}

const requests = () => requestsByTab.get(openTab) ?? [];
const script = () => `${requests().map(command).join("\n")}\n`;

function show() {
  const values = requests().reduce(
    (sum, { body }) => sum + ((body?.context ?? body)?.x?.length ?? 0),
    0,
  );
  const long = values > MOST_VALUES_SHOWN;
  $("commands").hidden = !requests().length;
  $("curl").textContent = long ? `sh ${SCRIPT}\n` : script();
  $("curl-long").hidden = !long;
  $("curl-key").hidden = !apiKey();
  $("curl-copy").textContent = "Copy";
}

export function setCommands(tab, requests) {
  requestsByTab.set(tab, requests);
  if (tab === openTab) show();
}

export function showCommandsOf(tab) {
  openTab = tab;
  show();
}

$("curl-download").onclick = () => download(SCRIPT, script());
$("curl-copy").onclick = async () => {
  getSelection().selectAllChildren($("curl"));
  try {
    await navigator.clipboard.writeText($("curl").textContent);
    $("curl-copy").textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    $("curl-copy").textContent = "Selected: press Ctrl+C";
  }
};
