// What the service says of a file is in the command line's words. These are the page's.

const CHOICES = {
  day_first: (value) => (value === "true" ? "The day comes first" : "The month comes first"),
  date_format: (format) =>
    format === "excel" ? "They are a spreadsheet's dates" : `Dates are written ${format}`,
  decimal: (mark) => `1${mark}5 is one and a half`,
  thousands: (mark) => `1${mark}500 is fifteen hundred`,
  missing: (value) => `${value} means no value`,
  where: (condition) => `Only ${condition}`,
  pool: () => "Take all rows as one",
  encoding: (name) => `Read it as ${name}`,
  drivers: (name) => `Driver: ${name}`,
  plain: () => "They are plain numbers",
  sheet: (name) => `Sheet ${name}`,
};
const FLAG = /--([a-z][a-z-]*)=?/g;

// A choice is query parameters that would settle a question.
export function choiceWords(choice) {
  const words = ([name, value]) => CHOICES[name]?.(value) ?? value;
  return Object.entries(choice).map(words).join(", ");
}

// Advice on flags is left out where buttons do the same, and otherwise names the page's fields.
// `labels` has a field's label under the name of its parameter.
export function messageWords({ message, choices = [] }, labels) {
  if (message.startsWith("Say which column")) return "Choose the columns to use.";
  const [first, ...rest] = message.split(/(?<=\.) (?=[A-Z])/);
  const kept = choices.length ? rest.filter((sentence) => !sentence.match(FLAG)) : rest;
  const text = [first, ...kept].join(" ").replace(FLAG, (flag, name) => {
    const label = labels[name.replaceAll("-", "_")];
    return label ? `“${label}”${flag.endsWith("=") ? " " : ""}` : flag;
  });
  return text[0].toUpperCase() + text.slice(1);
}
