// The peer's side of the cases benchmark: node dbos.mjs URL COUNT. It prints one JSON object.
import { DBOS } from "@dbos-inc/dbos-sdk";
import pg from "pg";

const [url, count] = [process.argv[2], Number(process.argv[3])];
const AT_ONCE = 32;
const pool = new pg.Pool({ connectionString: url, max: 16 });
await pool.query("CREATE TABLE done (id bigint)");

async function threeSteps({ id, amount }) {
  const fee = amount * 0.015;
  const insert = { name: "done", text: "INSERT INTO done VALUES ($1) RETURNING id", values: [id] };
  return { fee, work: await DBOS.runStep(async () => (await pool.query(insert)).rows[0], { name: "work" }) };
}
const workflow = DBOS.registerWorkflow(threeSteps, { name: "case" });
DBOS.setConfig({ name: "peer", systemDatabaseUrl: url, systemDatabasePoolSize: AT_ONCE, runAdminServer: false, logLevel: "error" });
await DBOS.launch();

// Starting each workflow directly spares it the cost of its queue.
let started = 0;
async function runSome() {
  while (started < count) await workflow({ id: started++, amount: 10.5 });
}
const began = performance.now();
await Promise.all(Array.from({ length: AT_ONCE }, runSome));
const seconds = (performance.now() - began) / 1000;

const done = Number((await pool.query("SELECT count(DISTINCT id) FROM done")).rows[0].count);
if (done !== count) throw new Error(`${done} of ${count} cases are done`);
console.log(JSON.stringify({ rate: count / seconds }));
await DBOS.shutdown();
await pool.end();
