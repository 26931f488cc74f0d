import type { ComponentChildren, VNode } from 'preact';

export function Card(props: { title: string; tools?: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.tools && <div class="row">{props.tools}</div>}
      </header>
      {props.children}
    </section>
  );
}
