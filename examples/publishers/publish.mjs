#!/usr/bin/env node
// Usage: publish.mjs http://127.0.0.1:7483 TOPIC JSON
const [broker, topic, event] = process.argv.slice(2);
const response = await fetch(`${broker}/publish/${encodeURIComponent(topic)}`, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: event,
  signal: AbortSignal.timeout(5000),
});
const answer = await response.json();
if (!response.ok) throw new Error(answer.error);
console.log(JSON.stringify(answer));
