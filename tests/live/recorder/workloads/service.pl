#!/usr/bin/perl
# The workload of the incident scenarios. Like app.pl it writes to the witness file, and adds `ready` once it serves.
# Arguments, all optional: release=N, warm=SECONDS, linger=SECONDS, life=SECONDS, upstream=SERVICE, pool=EXIT_CODE,
# data=EXIT_CODE. Faults come from files in /srv/lab/faults, so that a job file does not give them away.
use strict;
use IO::Socket::INET;
use Time::HiRes qw(time sleep);

my %arg = map { split /=/ } @ARGV;

sub witness {
    open my $log, '>>', '/srv/lab/witness.log' or die $!;
    printf $log "%.3f %s %s %s\n", time, $ENV{NOMAD_ALLOC_ID}, $ENV{NOMAD_TASK_NAME}, shift;
}

sub leave {
    my ($code, $complaint) = @_;
    print STDERR "error: $complaint\n" if $complaint;
    witness 'exit';
    exit $code;
}

sub contents {
    open my $file, '<', shift or return '';
    return join '', <$file>;
}

sub obey_faults {
    my $job = $ENV{NOMAD_JOB_NAME};
    for my $scope ($job, "$job.$arg{release}", $ENV{LAB_HOST}, $ENV{NOMAD_DC}) {
        leave $1, $2 if contents("/srv/lab/faults/$scope") =~ /^(\d+) (.*)/;
    }
}

my $end = 9e18;
$SIG{INT} = $SIG{TERM} = sub { witness 'signal'; $end = time + $arg{linger} };
$SIG{PIPE} = 'IGNORE';
witness 'start';
sleep 0.4;
obey_faults;
leave $arg{data}, 'cannot open the data directory: No such file or directory'
    if $arg{data} && !-d "/srv/lab/hosts/$ENV{LAB_HOST}";
if ($arg{pool}) {
    my $size = contents "$ENV{NOMAD_TASK_DIR}/setting";
    leave $arg{pool}, qq(pool_size "$size" is not a number) if $size !~ /^\d+$/;
}
if ($arg{upstream}) {
    my @ports = contents("$ENV{NOMAD_TASK_DIR}/upstream") =~ /:(\d+)$/mg;
    leave 1, "no instance of $arg{upstream} answers" unless grep { IO::Socket::INET->new("127.0.0.1:$_") } @ports;
}
sleep $arg{warm} if $arg{warm};

my $server = IO::Socket::INET->new(
    LocalAddr => '127.0.0.1', LocalPort => $ENV{NOMAD_PORT_http}, Listen => 16, ReuseAddr => 1, Timeout => 0.2) or die $!;
witness 'ready';
$end = time + $arg{life} if $arg{life};
while (time < $end) {
    obey_faults;
    my $peer = $server->accept or next;
    sysread $peer, my $request, 4096;
    print $peer "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n";
}
leave 0;
