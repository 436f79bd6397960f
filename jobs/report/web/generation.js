// A language model's two phases.

function describeGeneration() {
  const { batch, prompt_tokens: prompt, new_tokens: fresh } = run.generation;
  return `${counted(batch, "prompt")} of ${counted(prompt, "token")}, and ${grouped(fresh)} new`;
}

function showPhase(title, note, colour, phase, text) {
  const points = phase.by_context.map(({ context, seconds: time }) => ({
    x: context, y: time, tip: [`${counted(context, "token")}: ${seconds(time)}`],
  }));
  const { weights, cache } = phase.remote_bytes;
  const moved = `Remote memory moves ${bytes(weights)} of weights and ${bytes(cache)} of cache.`;
  scatter(card(title, `${note} ${moved}`, "half"), 220,
    [line(title.toLowerCase(), colour, points, { pointRadius: points.length > 64 ? 0 : 2.5 })],
    axis("tokens of context", digits), axis(text, seconds, { beginAtZero: true }));
}

function showGeneration() {
  const { prefill, decode, chunk_tokens: chunk, tokens_per_second: rate, joules_per_token: each } = run.generation;
  const roofs = (phase) => [percent(phase.memory_roofline_share), `of memory; ${percent(phase.compute_roofline_share)} of compute`];
  figures([
    ["First token", seconds(prefill.seconds), joules(prefill.energy_joules)],
    ["Prefill's rooflines", ...roofs(prefill)],
    ...(decode ? [
      ["Decode step", seconds(decode.seconds), `${joules(each)} a token`],
      ["Tokens", `${digits(rate)}/s`, `for ${counted(run.generation.batch, "prompt")}`],
      ["Decoding's rooflines", ...roofs(decode)],
    ] : []),
  ]);
  showPhase("Prefill", `In chunks of ${counted(chunk, "token")}.`, BLUE, prefill, "time so far");
  if (decode) showPhase("Decode", "Bytes are those of the mean step.", ORANGE, decode, "time of a step");
}
