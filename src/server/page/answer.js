// Streams one answer from the server.
import { call, whole } from "./common.js";

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection closed before the answer was complete.");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      if (event.startsWith("data: ")) yield JSON.parse(event.slice("data: ".length));
    }
  }
}

function factsOf(timings, finishReason) {
  const facts = [`${whole(timings.predicted_n)} tokens`, `${whole(timings.predicted_per_second)} a second`];
  facts.push(`${whole(timings.cache_n)} of ${whole(timings.cache_n + timings.prompt_n)} prompt tokens cached`);
  if (finishReason === "length") facts.push("reached the limit");
  return facts.join(" · ");
}

// Fills in `reply`, and calls `changed` after each chunk. A failure becomes its `problem`.
export async function streamAnswer(request, reply, signal, changed) {
  try {
    const body = JSON.stringify({ ...request, stream: true });
    const response = await call("v1/chat/completions", { method: "POST", body, signal });
    if (!response.ok) throw new Error((await response.json()).error.message);
    for await (const chunk of chunksOf(response)) {
      if (chunk.error) throw new Error(chunk.error.message);
      const { delta, finish_reason } = chunk.choices[0];
      reply.reasoning_content += delta.reasoning_content ?? "";
      reply.content += delta.content ?? "";
      if (chunk.timings) reply.facts = factsOf(chunk.timings, finish_reason);
      changed();
    }
  } catch (error) {
    if (signal.aborted) reply.facts = "Stopped";
    else reply.problem = error.message;
  }
}
