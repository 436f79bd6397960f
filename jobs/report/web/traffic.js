// The page of a list of transfers.
heading(`${data.file} on ${data.machine.name}`, [counted(data.transfers, "transfer")], invocationFacts(data.invocation));
figures([
  ["Cycles", grouped(data.cycles.simulated), seconds(data.seconds)], ["Moved", bytes(data.bytes), si("B/s")(data.bytes / data.seconds)],
  ["Busiest link or port", percent(data.busiest_link_share), "of the time"],
]);
if (data.floor) showFloor(data.floor, "The share of the time for which each link is busy.");
