# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_rds_stress_global_optspecs
    string join \n version local reset r/recv-addr= s/send-addr= p/port= connect-retries= connect-timeout= transport= q/req-bytes= a/ack-bytes= d/depth= t/tasks= o/one-way Q/tos= v/verify async use-cong-monitor= disable-inq always-bursty sync-always-bursty busy-poll V/trace D/rdma-bytes= I/rdma-buffers= M/rdma-mode= rdma-use-once= rdma-use-get-mr= rdma-cache-mrs= rdma-use-fence= rdma-use-notify= rdma-alignment= rdma-key-o-meter reset-every= keep-going inject= seed= T/time= count= warmup= interval= rate= bandwidth= poisson stall-timeout= cpus= peer-cpus= repeat= max-memory= sweep= c/report-cpu show-outliers= show-latency per-task json output= hdr-log= label= min-rate= max-rtt= z/report-summary show-params show-perfdata show-histogram persist accept-timeout= allow= R/rtprio g/lgrpid= cancel-sent-to abort-after= tether h/help
end

function __fish_rds_stress_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_rds_stress_global_optspecs) -- $cmd 2>/dev/null
    or return 0
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_rds_stress_using_subcommand
    set -l cmd (__fish_rds_stress_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c rds-stress -n "__fish_rds_stress_needs_command" -s r -l recv-addr -d 'The local address [default: that of the control connection]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s s -l send-addr -d 'The peer\'s address or name; makes this the active end' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s p -l port -d 'The control port; the tasks use those above it. At the passive end, 0 takes any free ports' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l connect-retries -d 'Try a refused or unreachable control connection again, once a second' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l connect-timeout -d 'Give up on an attempt to connect after this long' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l transport -d 'What carries the messages [default: rds; with --local, soft where rds cannot]' -r -f -a "rds\t'The kernel\'s RDS, on whatever carries the local address'
rds-tcp\t'The kernel\'s RDS, and only over TCP'
rds-ib\t'The kernel\'s RDS, and only over InfiniBand or RoCE'
soft\t'RDS\'s contract in user space, over TCP; tests no RDS in any kernel'"
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s q -l req-bytes -d 'Size of a request, header included; at most 1m' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s a -l ack-bytes -d 'Size of an ack [default: the header, 63 on IPv4 and 96 on IPv6]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s d -l depth -d 'Requests outstanding from each task to each of the peer\'s; at most 65535' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s t -l tasks -d 'Tasks at each end, each of which talks to all of the other\'s; at most 1024' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s Q -l tos -d 'Type of service, 0 to 255' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l use-cong-monitor -d 'Have the kernel say when congestion ends; with 0, try again on a timer' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s D -l rdma-bytes -d 'Each request also moves buffers of this size by RDMA' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s I -l rdma-buffers -d 'How many such buffers; at most 512, and 1m in all' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s M -l rdma-mode -d 'What the responder does: 0 alternates, 1 reads, 2 writes' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-use-once -d 'Have the kernel free a region after one use' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-use-get-mr -d 'Register regions by socket option, where the kernel can, and not with the send' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-cache-mrs -d 'Keep regions for the whole run' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-use-fence -d 'Have the adapter hold an ack until its read is done; with 0, wait for the completion instead' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-use-notify -d 'No effect: operations are always notified' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-alignment -d 'Offset of the buffers from a page boundary' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l reset-every -d 'Reset the connection this often during the run' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l inject -d 'On soft, damage this share of the messages: drop, duplicate, reorder, corrupt, delay, send-error, remote-error' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l seed -d 'Repeat the dice of --inject and --poisson [default: a new one, recorded with the result]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s T -l time -d 'The measured time [default: endless]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l count -d 'Stop after this many requests per end' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l warmup -d 'Uncounted traffic before the measurement [default: 2, or 0 with --count]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l interval -d 'The time between rows [default: 1]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rate -d 'Pace each end to this many requests a second' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l bandwidth -d 'Pace each pair to this many bytes a second, acks and RDMA included' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l stall-timeout -d 'Fail when a pair makes no progress for this long; 0 is never [default: 30]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l cpus -d 'Pin this end\'s tasks to these CPUs in turn, as in 0,2,8-11' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l peer-cpus -d 'The same for the passive end\'s tasks' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l repeat -d 'Run each point this many times, and show the spread and a 95% interval' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l max-memory -d 'Refuse a run that needs more memory at this end [default: what is available]' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l sweep -d 'Run once for each value of q, a, D, I, d, t, Q or rate, as in q=64..1M (doubling) or t=1,4,16; several make a matrix' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l show-outliers -d 'Print a line on stderr for each round trip slower than this' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l output -d 'Write JSON Lines to this file, beside the table' -r -F
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l hdr-log -d 'Write each interval\'s round trips to this file as an HdrHistogram log' -r -F
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l label -d 'A name for the run, stored with its results' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l min-rate -d 'Exit with status 4 below this many requests a second' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l max-rtt -d 'Exit with status 4 above this latency, as in p99=500us or max=2ms; may be repeated' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l accept-timeout -d 'Exit with status 1 if no client has come within this time' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l allow -d 'Serve only clients from these networks; may be repeated' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s g -l lgrpid -d 'Bind this end\'s processes to a NUMA node' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l abort-after -d 'The parent dies by SIGALRM this far into the measurement, with traffic in flight' -r
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l version -d 'Print the version'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l local -d 'Run both ends on this host, on free ports'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l reset -d 'Drop the connection to -s (0.0.0.0 or :: for all from -r) and exit'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s o -l one-way -d 'Only the active end sends requests'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s v -l verify -d 'Check every byte of every message and RDMA buffer'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l async -d 'Ask for a completion for each send, and send again what is reported as dropped'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l disable-inq -d 'Do not ask UEK for the count of queued bytes with each message'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l always-bursty -d 'Alternate strictly: fill every window, then wait until all are empty'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l sync-always-bursty -d 'The same, in step with all other such processes on the host'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l busy-poll -d 'Never sleep: the lowest latency, for a whole CPU per task at both ends'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s V -l trace -d 'Trace each message and completion on stderr'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l rdma-key-o-meter -d 'Report how often, and how soon, remote keys are issued again'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l keep-going -d 'Count faults and carry on; the exit status is still 1'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l poisson -d 'Space paced requests at random rather than evenly'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s c -l report-cpu -d 'Measure CPU use with a lowest-priority spinning process on each CPU'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l show-latency -d 'Print percentiles and outliers for each interval, and the whole picture at the end'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l per-task -d 'Print each task\'s figures, with the slowest, the fastest and the spread'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l json -d 'Write JSON Lines to stdout, and nothing else'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s z -l report-summary -d 'Print only the summary, with no rows'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l show-params -d 'Print the main options before the run'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l show-perfdata -d 'Print comma-separated lines with the kernel\'s counters in place of the rows'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l show-histogram -d 'Print a histogram of the round trips at the end'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l persist -d 'Serve one client after another, and tell any other that this end is busy'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s R -l rtprio -d 'Run both parents as SCHED_RR 1; tasks always run at nice +5'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l cancel-sent-to -d 'After Ctrl-C or the parent\'s death, tasks issue and time RDS_CANCEL_SENT_TO for each peer port'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -l tether -d 'Treat the end of stdin as SIGTERM, so as not to outlive an ssh session'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -f -a "check" -d 'Say what this host\'s RDS can do, and how to mend what it cannot'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -f -a "compare" -d 'Compare two result files, point by point'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -f -a "report" -d 'Draw result files as one self-contained HTML page'
complete -c rds-stress -n "__fish_rds_stress_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand check" -s r -l recv-addr -d 'Check only this local address' -r
complete -c rds-stress -n "__fish_rds_stress_using_subcommand check" -s s -l send-addr -d 'Send RDS pings to this peer, whose kernel answers them by itself' -r
complete -c rds-stress -n "__fish_rds_stress_using_subcommand check" -l json -d 'Write the findings as one line of JSON'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand check" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand compare" -l fail-on-regression -d 'Exit with status 4 if a rate or latency in B is more than PERCENT worse, unless repeats show that to be noise, or if a run in B failed or did not finish' -r
complete -c rds-stress -n "__fish_rds_stress_using_subcommand compare" -s h -l help -d 'Print help'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand report" -s o -l output -d 'Where to write the page (\'-\' for standard output)' -r -F
complete -c rds-stress -n "__fish_rds_stress_using_subcommand report" -s h -l help -d 'Print help'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand help; and not __fish_seen_subcommand_from check compare report help" -f -a "check" -d 'Say what this host\'s RDS can do, and how to mend what it cannot'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand help; and not __fish_seen_subcommand_from check compare report help" -f -a "compare" -d 'Compare two result files, point by point'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand help; and not __fish_seen_subcommand_from check compare report help" -f -a "report" -d 'Draw result files as one self-contained HTML page'
complete -c rds-stress -n "__fish_rds_stress_using_subcommand help; and not __fish_seen_subcommand_from check compare report help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
