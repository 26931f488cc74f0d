import { type Command, Option } from 'commander';
import { env } from '../../core/env.ts';
import { resultsOption, storeOption } from '../store-option.ts';
import { MUST_SHARE, refuseUnsharedStore } from './shared-store.ts';

const MODULE = 'a .ts or .js file whose default export is job({ … })';
const PARAMS = "the job's parameters, each as name=value";

const K8S_HELP = `
Run it in the folder that the image was built from. It contacts no cluster and no store, and prints no
secret: the pods take their variables from a Secret, whose keys the first lines name.

Examples:
  millrace k8s flows/people.ts file=/data/people.csv --volume files --image flows:1 --store postgres://
  millrace k8s flows/ --image flows:1 --store mongodb:// | kubectl apply -f -`;

const POD_HELP = `
The Jobs that k8s prints run this. A launch is done once, however many of its pods start. The exit codes
are those of run, but a job that was stopped by millrace stop exits 2, so that no new pod resumes it.`;

export function addKubernetesCommands(program: Command): void {
  program
    .command('k8s')
    .description('print Kubernetes manifests for a job or the service')
    .argument('<module>', `${MODULE}, or for a Deployment a folder of them`)
    .argument('[params...]', PARAMS)
    .option('--image <name>', 'the image that has the module (required)')
    .option('--store <url>', 'postgres://… or mongodb://…; only its scheme is looked at (default: $MILLRACE_STORE)')
    .addOption(
      new Option(
        '--kind <kind>',
        'default: cronjob for a schedule, deployment for a folder or a polling job, and else job',
      ).choices(['job', 'cronjob', 'deployment']),
    )
    .option('--pods <count>', 'how many pods share the partitions, or serve (default: one for each partition, or 2)')
    .option('--name <name>', "of the objects (default: from the job's name and parameters)")
    .option('--namespace <name>', "default: kubectl's")
    .option('--secret <name>', 'the Secret with the variables', 'millrace')
    .option('--volume <claim>', 'a PersistentVolumeClaim for files, which is /data and the working directory')
    .option('--cpu <quantity>', 'what each pod requests', '500m')
    .option('--memory <quantity>', 'what each pod requests, and may use', '1Gi')
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--ttl <duration>', 'how long a Job stays after its end (default: 1d)')
    .option('--new-instance', 'have a Job start from the beginning, whatever earlier ones did')
    .option('--label <names...>', "the labels of a Deployment's workers")
    .option('--prometheus <url>', "have KEDA scale a Deployment on the depth of its queues, by this server's metrics")
    .option('--max-pods <count>', 'the most that KEDA starts (default: one for each lane)')
    .option('--json', 'print one JSON List in place of YAML')
    .addHelpText('after', K8S_HELP)
    .action(async (module, pairs, flags) => (await import('./k8s-action.ts')).printManifests(module, pairs, flags));

  program
    .command('pod')
    .description("do one pod's share of a Kubernetes Job")
    .argument('<module>', MODULE)
    .argument('[params...]', PARAMS)
    .requiredOption('--launch <id>', "what the pods of one Job share, such as the Job's uid")
    .option('--pods <count>', 'how many pods share the partitions', '1')
    .addOption(new Option('--index <number>', 'which of them this is, from 0').env('JOB_COMPLETION_INDEX'))
    .option('--cron-job <name>', 'the name that a CronJob gave the Job, which ends in the scheduled time')
    .addOption(storeOption('the module'))
    .addOption(resultsOption())
    .option('--new-instance', 'start from the beginning, whatever earlier launches did')
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--json', 'print the summary on stdout, as one JSON object')
    .addHelpText('after', POD_HELP)
    .action(async (module, pairs, flags) => (await import('./pod-action.ts')).runPod(module, pairs, flags));

  // The store's URL is in a Secret, which `k8s` never sees.
  program.hook('preAction', (_, command) => {
    if (process.env[MUST_SHARE] && ['pod', 'serve'].includes(command.name()))
      refuseUnsharedStore(command.opts<{ store?: string }>().store ?? env('MILLRACE_STORE', ''));
  });
}
