import { useState } from "react";
import type { ChangedFile, Side } from "../api/types";
import { size } from "../base/words";

const IMAGE = /\.(png|jpe?g|gif|webp|ico|bmp|avif|svg)$/i;

/** An image before and after the change. Any other file draws nothing. */
export function Images({ file }: { file: ChangedFile }) {
  if (!IMAGE.test(file.path)) return null;
  return (
    <div className="images">
      {file.old && <Picture label="Before" path={file.old_path ?? file.path} side={file.old} />}
      {file.new && <Picture label="After" path={file.path} side={file.new} />}
    </div>
  );
}

function Picture({ label, path, side }: { label: string; path: string; side: Side }) {
  const [measures, setMeasures] = useState<string>();
  const extension = IMAGE.exec(path)?.[1]?.toLowerCase();
  if (!side.blob || !extension || side.kind === "symlink" || side.kind === "submodule") return null;
  return (
    <figure>
      <img
        src={`api/image/${side.blob}/${extension}`}
        alt={`${label}: ${path}`}
        onLoad={({ currentTarget: it }) => setMeasures(`${it.naturalWidth} × ${it.naturalHeight}`)}
        onError={() => setMeasures("cannot be shown")}
      />
      <figcaption>{[label, measures, size(side.size)].filter(Boolean).join(" · ")}</figcaption>
    </figure>
  );
}
