/** The parts of the dashboard. `key` leads to one after `g`. */
export const SECTIONS = [
  { title: 'Overview', path: '', key: 'o' },
  { title: 'Executions', path: 'executions', key: 'e' },
  { title: 'Results', path: 'results', key: 'r' },
  { title: 'Dead letters', path: 'dead-letters', key: 'd' },
] as const;
