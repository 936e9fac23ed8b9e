// Lonca's plugin for OpenCode. It hands each event to `lonca hook`, in the shape of a command hook's.

/**
 * @typedef {{ tool: string, sessionID: string, callID: string, args?: unknown }} Call
 * @typedef {{ output?: string, content?: { type: string, text: string }[] }} CallResult
 * @typedef {{ type: string, properties: { sessionID?: string, info?: { id: string, parentID?: string } } }} Event
 * @typedef {{ path: { id: string }, body: { parts: { type: "text", text: string }[] } }} Prompt
 * @typedef {{ session: { promptAsync(prompt: Prompt): Promise<unknown> } }} Client
 * @typedef {{ exitCode: number | null, stdout: object, stderr: object }} Ended
 * @typedef {{ spawnSync(command: string[], options: { stdin: Uint8Array, timeout: number }): Ended }} Runtime
 */

const { Bun } = /** @type {{ Bun: Runtime }} */ (/** @type {unknown} */ (globalThis));

/**
 * @param {{ directory: string, client: Client }} context
 * @param {{ hook: string[], timeoutMs: number }} options
 */
export async function Lonca({ directory, client }, { hook, timeoutMs }) {
  /** @type {Set<string | undefined>} */
  const subAgents = new Set();

  /**
   * @param {string} name
   * @param {Call} [call]
   */
  function send(name, call) {
    const fields = { tool_name: call?.tool, tool_use_id: call?.callID, tool_input: call?.args };
    const stdin = new TextEncoder().encode(
      JSON.stringify({ hook_event_name: name, cwd: directory, ...fields }),
    );
    const { exitCode, stdout, stderr } = Bun.spawnSync(hook, { stdin, timeout: timeoutMs });
    return { exitCode, stdout: String(stdout), stderr: String(stderr) };
  }

  send("SessionStart");
  return {
    /** @type {(call: Call, input: { args: unknown }) => Promise<void>} */
    "tool.execute.before": async (call, { args }) => {
      const { exitCode, stderr } = send("PreToolUse", { ...call, args });
      // Whatever went wrong, an error blocks the call.
      if (exitCode !== 0) throw new Error(stderr || "lonca: the hook did not run");
    },
    /** @type {(call: Call, result: CallResult) => Promise<void>} */
    "tool.execute.after": async (call, result) => {
      /** @type {string | undefined} */
      const news = JSON.parse(send("PostToolUse", call).stdout || "{}").hookSpecificOutput?.additionalContext;
      if (news && result.content) result.content.push({ type: "text", text: news });
      else if (news) result.output = `${result.output ?? ""}\n${news}`;
    },
    /** @type {(input: { event: Event }) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info?.parentID) subAgents.add(properties.info.id);
      if (type !== "session.idle" || !properties.sessionID || subAgents.has(properties.sessionID)) return;
      const { exitCode, stderr } = send("Stop");
      if (exitCode !== 2) return;
      const parts = [{ type: /** @type {const} */ ("text"), text: stderr }];
      await client.session.promptAsync({ path: { id: properties.sessionID }, body: { parts } });
    },
  };
}
