// The peer's side of the benchmark: node graphile.mjs URL drain|queue|latency COUNT OPTIONS. It prints one JSON object.
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, run, runMigrations } from "graphile-worker";
import pg from "pg";

const [url, mode, count] = [process.argv[2], process.argv[3], Number(process.argv[4])];
const given = JSON.parse(process.argv[5]);
const pgPool = new pg.Pool({ connectionString: url, max: 28 });
pgPool.on("error", console.error).on("connect", (client) => client.on("error", console.error));
const options = { pgPool, logger: new Logger(() => () => {}), noHandleSignals: true, parsedCronItems: [] };
const number = async (query) => Number(Object.values((await pgPool.query(query)).rows[0])[0]);

const agent = new http.Agent({ keepAlive: true });
const post = (body) =>
  new Promise((resolve, reject) =>
    http
      .request(given.url, { method: "POST", agent, headers: { "content-type": "application/json" } }, (reply) =>
        reply.resume().on("end", reply.statusCode === 200 ? resolve : reject),
      )
      .on("error", reject)
      .end(JSON.stringify(body)),
  );

// Job i has the key i * 7919 % keys, and a named queue for each key keeps its jobs in order.
async function addJobs(keys) {
  await pgPool.query(`
    SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
      SELECT ROW('work', json_build_object('key', key, 'job', i), key,
                 now() - interval '1 hour' + i * interval '1 microsecond', NULL, NULL, NULL, NULL)::graphile_worker.job_spec
      FROM generate_series(1::bigint, ${count}) i, CAST(i * 7919 % nullif(${keys}, 0) AS text) key ORDER BY i))`);
  await pgPool.query("VACUUM ANALYZE");
  await pgPool.query("CHECKPOINT");
}

// Gives the jobs a second.
async function workOff(concurrentJobs, size, handle) {
  let done = 0;
  const work = async (job) => {
    await handle(job);
    done += 1;
  };
  // With one key it asks for the next job before the last has freed the queue, and would then sleep for two seconds.
  const pace = size ? { localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } : { pollInterval: 1 };
  const began = performance.now();
  const runner = await run({ ...options, taskList: { work }, preset: { worker: { concurrentJobs, ...pace } } });
  while (done < count || (await number("SELECT count(*) FROM graphile_worker._private_jobs")) > 0) await sleep(5);
  const seconds = (performance.now() - began) / 1000;
  await runner.stop();
  return count / seconds;
}

// These worker settings are its fastest that keep the order.
async function drain() {
  const disputes = Math.floor(count / 3);
  await pgPool.query(`
    CREATE TABLE dispute AS SELECT i::text AS id, 'open' AS status, 0 AS version FROM generate_series(0, ${disputes}) i;
    ALTER TABLE dispute ADD PRIMARY KEY (id);
    CREATE TABLE history (line bigserial PRIMARY KEY, dispute text, job bigint, status text);
    CREATE INDEX ON history (dispute)`);
  await addJobs(disputes);

  const text = `WITH moved AS (UPDATE dispute SET status = 'review', version = version + 1 WHERE id = $1 RETURNING id)
                INSERT INTO history (dispute, job, status) SELECT id, $2, 'review' FROM moved`;
  const rate = await workOff(24, 500, ({ key, job }) => pgPool.query({ name: "move", text, values: [key, job] }));

  const inOrder = await number(`SELECT count(*) FROM (
    SELECT job > lag(job, 1, 0::bigint) OVER (PARTITION BY dispute ORDER BY line) AS rises FROM history) h WHERE rises`);
  if (inOrder !== count) throw new Error(`${inOrder} of ${count} moves are in order`);
  return { rate, mib: process.resourceUsage().maxRSS / 1024 };
}

async function queue() {
  await pgPool.query("CREATE TABLE done (key text, id bigint)");
  await addJobs(given.keys);
  const insert = ({ key, job }) => pgPool.query({ name: "done", text: "INSERT INTO done VALUES ($1, $2)", values: [key, job] });
  return { rate: await workOff(given.at_once, given.keys === 1 ? 0 : 500, given.url ? post : insert) };
}

async function latency() {
  let called;
  const runner = await run({ ...options, concurrency: 1, taskList: { ping: (job) => post(job).then(called) } });
  for (let sent = 0; sent < count; sent += 1) {
    await sleep(25);
    const call = new Promise((resolve) => (called = resolve));
    await runner.addJob("ping", { id: String(Date.now()) });
    await call;
  }
  await runner.stop();
  return {};
}

await runMigrations(options);
console.log(JSON.stringify(await { drain, queue, latency }[mode]()));
agent.destroy();
await pgPool.end();
