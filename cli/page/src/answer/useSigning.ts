import { useRef, useState } from "react";
import { call, cause } from "../api/call";
import type { Decision, LineComment } from "../api/types";

const SLOW_MS = 3000;

const DENIALS: Record<string, string> = {
  wrong_entry: "it has got other reasons since you read it",
  not_waiting: "it does not wait any more",
  already_approved: "you have approved it already",
  frozen: "the repository is frozen",
};

export interface Verdict {
  seq: number;
  hash: string;
  refusal?: string;
  comments?: LineComment[];
}

export interface Progress {
  tone: "busy" | "bad";
  text: string;
}

/** Sends one verdict at a time, and never again by itself. `sign` says whether it was logged. */
export function useSigning(signer: string) {
  const [progress, setProgress] = useState<Progress>();
  const isSigning = useRef(false);

  const sign = async (verdict: Verdict): Promise<boolean> => {
    if (isSigning.current) return false;
    isSigning.current = true;
    const text = `Signing as ${signer}…`;
    setProgress({ tone: "busy", text });
    const slow = setTimeout(setProgress, SLOW_MS, {
      tone: "busy",
      text: `${text} There is no answer yet. Your key may want a touch, or a passphrase in the terminal of \`lonca ui\`, or the daemon may be busy.`,
    });
    try {
      const { outcome, reasons } = await call<Decision>("verdict", { body: verdict });
      const why = reasons.map((reason) => DENIALS[reason.replace(/:.*/s, "")] ?? reason).join(", ");
      const isDenied = outcome === "deny";
      setProgress(isDenied ? { tone: "bad", text: `Your answer was denied: ${why}.` } : undefined);
      return !isDenied;
    } catch (error) {
      setProgress({ tone: "bad", text: `Your answer was not confirmed: ${cause(error)}` });
      return false;
    } finally {
      clearTimeout(slow);
      isSigning.current = false;
    }
  };

  return { sign, progress };
}
