interface Props {
  page: number;
  pages: number;
  onTurn: (page: number) => void;
}

export function Pager({ page, pages, onTurn }: Props) {
  if (pages < 2) return null;
  // A button that became disabled would drop the focus.
  const turn = (label: string, to: number) => {
    const isPossible = to >= 0 && to < pages && to !== page;
    return (
      <button type="button" aria-disabled={!isPossible} onClick={() => isPossible && onTurn(to)}>
        {label}
      </button>
    );
  };
  return (
    <div className="pager">
      {turn("First", 0)}
      {turn("Previous", page - 1)}
      <span>{`Part ${page + 1} of ${pages}`}</span>
      {turn("Next", page + 1)}
      {turn("Last", pages - 1)}
    </div>
  );
}
