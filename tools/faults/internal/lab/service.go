package lab

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// restartPause is how long a service that has exited by itself stays down.
const restartPause = 200 * time.Millisecond

// Service is the one program of a host. Like a service manager, it starts the program again when that exits by itself.
type Service struct {
	*Host
	Command func() *exec.Cmd
	Log     *os.File

	mutex   sync.Mutex
	process *os.Process // nil while it is not wanted
	exited  chan struct{}
	exits   atomic.Int64
}

// Start starts the program.
func (s *Service) Start() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.start()
}

func (s *Service) start() error {
	cmd, exited := s.Command(), make(chan struct{})
	cmd.Stdout, cmd.Stderr = s.Log, s.Log
	s.Note("starting")
	if err := s.Host.Start(cmd); err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		s.Note(cmd.ProcessState.String())
		close(exited)
		time.Sleep(restartPause)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.process == cmd.Process {
			s.exits.Add(1)
			if err := s.start(); err != nil {
				s.Note(err.Error())
			}
		}
	}()
	return nil
}

// Note adds a line to the log.
func (s *Service) Note(text string) {
	fmt.Fprintf(s.Log, "[lab] time=%s %s\n", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), text)
}

// Exits returns how often the program has exited by itself.
func (s *Service) Exits() int { return int(s.exits.Load()) }

// Stop sends the program SIGTERM. The channel is closed when it has exited.
func (s *Service) Stop() <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_ = s.process.Signal(syscall.SIGTERM) // it may have ended
	s.process = nil
	return s.exited
}

// Kill is that of the host. The program stays down until Start.
func (s *Service) Kill() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.process = nil
	s.Host.Kill()
	<-s.exited
}

// KillChild is kill -9 of one of the program's descendants. It returns when that is gone, or at once if there is none.
func (s *Service) KillChild(choice int) (found bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	children := slices.DeleteFunc(s.Processes(), func(pid int) bool { return pid == s.process.Pid })
	if len(children) == 0 {
		return false
	}
	victim := children[choice%len(children)]
	s.Note(fmt.Sprint("killing process ", victim))
	s.signalUntil(syscall.SIGKILL, func(pid int) bool { return pid != victim })
	return true
}

// Pause is that of the host. The program is not started again meanwhile.
func (s *Service) Pause() (resume func()) {
	s.mutex.Lock()
	s.Host.Pause()
	return func() {
		s.Resume()
		s.mutex.Unlock()
	}
}
