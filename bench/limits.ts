import {
  type Case,
  casesOf,
  describeUsage,
  LONGEST_REPLY,
  runTogether,
  runTrial,
  usageBetween,
} from './support/look-ups.ts';

/** The share that is used counts from this second, when the connections are open. Refusals count from the start. */
const FROM = 2;

export async function benchLimits(base: string): Promise<void> {
  const lasting =
    (seconds: number, processes = 1) =>
    async (each: Case): Promise<string> => {
      const events: [number, 'kill one'][] = processes > 1 ? [[10, 'kill one']] : [];
      const counts = await runTrial(base, { ...each, seconds, isDeclared: true, processes, events });
      const { used } = usageBetween(counts, FROM, seconds, each.rate);
      const whole = usageBetween(counts, 0, seconds, each.rate);
      return `${describeUsage({ ...whole, used })}${used < 0.97 || whole.refused > 0 ? ' (missed)' : ''}`;
    };

  console.log(
    `\nA declared limit, replies of up to ${LONGEST_REPLY} ms (target: 97% used from second ${FROM}, none refused)`,
  );
  const paging: Case[] = [
    { name: '50/s, pages by offset', kind: 'sliding window', rate: 50, flow: 'pages' },
    { name: '50/s, pages of each record', kind: 'sliding window', rate: 50, flow: 'child-pages' },
  ];
  await runTogether([...casesOf([5]), ...paging], lasting(12));
  for (const rate of [50, 500]) await runTogether(casesOf([rate]), lasting(12));
  for (const each of casesOf([2000])) await runTogether([each], lasting(8));
  console.log('\nThe same for three processes on one store, of which one is killed after 10 of 22 s');
  // Nine flows at once would wait for the processor, and not for their quota.
  for (const each of casesOf([300], ', shared')) await runTogether([each], lasting(22, 3));
}
