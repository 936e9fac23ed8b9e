import { Component, type ReactNode } from "react";
import { cause } from "../api/call";

/** Says that drawing has failed, where React would leave the window blank. */
export class Guarded extends Component<{ children: ReactNode }, { failure?: string }> {
  state: { failure?: string } = {};

  static getDerivedStateFromError(error: unknown) {
    return { failure: cause(error) };
  }

  render() {
    if (this.state.failure === undefined) return this.props.children;
    return (
      <p className="notice bad" role="alert">
        The page could not draw this: {this.state.failure}. Reload it, or use <code>lonca review</code>.
      </p>
    );
  }
}
