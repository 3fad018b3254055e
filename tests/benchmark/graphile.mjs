// The peer's side of the benchmark: node graphile.mjs URL drain|latency COUNT. It prints one JSON object.
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, run, runMigrations } from "graphile-worker";
import pg from "pg";

const [url, mode, count] = [process.argv[2], process.argv[3], Number(process.argv[4])];
const pgPool = new pg.Pool({ connectionString: url, max: 28 });
pgPool.on("error", console.error).on("connect", (client) => client.on("error", console.error));
const options = { pgPool, logger: new Logger(() => () => {}), noHandleSignals: true, parsedCronItems: [] };
const number = async (query) => Number(Object.values((await pgPool.query(query)).rows[0])[0]);

// A named queue for each dispute keeps its jobs in order. These worker settings are its fastest that do.
async function drain() {
  const disputes = Math.floor(count / 3);
  await pgPool.query(`
    CREATE TABLE dispute AS SELECT i::text AS id, 'open' AS status, 0 AS version FROM generate_series(0, ${disputes}) i;
    ALTER TABLE dispute ADD PRIMARY KEY (id);
    CREATE TABLE history (line bigserial PRIMARY KEY, dispute text, job bigint, status text);
    CREATE INDEX ON history (dispute);
    SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
      SELECT ROW('move', json_build_object('dispute', dispute, 'job', i), dispute,
                 now() - interval '1 hour' + i * interval '1 microsecond', NULL, NULL, NULL, NULL)::graphile_worker.job_spec
      FROM generate_series(1::bigint, ${count}) i, concat(i * 7919 % ${disputes}) dispute ORDER BY i))`);
  await pgPool.query("VACUUM ANALYZE");
  await pgPool.query("CHECKPOINT");

  const text = `WITH moved AS (UPDATE dispute SET status = 'review', version = version + 1 WHERE id = $1 RETURNING id)
                INSERT INTO history (dispute, job, status) SELECT id, $2, 'review' FROM moved`;
  let moves = 0;
  const move = async ({ dispute, job }) => {
    await pgPool.query({ name: "move", text, values: [dispute, job] });
    moves += 1;
  };
  const worker = { concurrentJobs: 24, localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const began = performance.now();
  const runner = await run({ ...options, taskList: { move }, preset: { worker } });
  while (moves < count || (await number("SELECT count(*) FROM graphile_worker._private_jobs")) > 0) await sleep(5);
  const seconds = (performance.now() - began) / 1000;
  await runner.stop();

  const inOrder = await number(`SELECT count(*) FROM (
    SELECT job > lag(job, 1, 0::bigint) OVER (PARTITION BY dispute ORDER BY line) AS rises FROM history) h WHERE rises`);
  if (inOrder !== count) throw new Error(`${inOrder} of ${count} moves are in order`);
  return { rate: count / seconds, mib: process.resourceUsage().maxRSS / 1024 };
}

async function latency() {
  let started;
  const runner = await run({ ...options, concurrency: 1, taskList: { ping: () => started(performance.now()) } });
  const millis = [];
  while (millis.length < count) {
    await sleep(25);
    const [start, queued] = [new Promise((resolve) => (started = resolve)), performance.now()];
    await runner.addJob("ping", {});
    millis.push((await start) - queued);
  }
  await runner.stop();
  return { millis };
}

await runMigrations(options);
console.log(JSON.stringify(await { drain, latency }[mode]()));
await pgPool.end();
