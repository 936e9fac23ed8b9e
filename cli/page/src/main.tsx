import { createRoot } from "react-dom/client";
import { App } from "./App";
import { Guarded } from "./base/Guarded";
import { onKey } from "./base/keys";

// Capturing, so that a key that closes a dialog is still seen as that dialog's.
addEventListener("keydown", onKey, { capture: true });
const page = document.getElementById("page");
if (page)
  createRoot(page).render(
    <Guarded>
      <App />
    </Guarded>,
  );
