package worker

import (
	"net/http"
	"reflect"
	"sync"
)

// MakeHooksRunOnce is needed because every Shutdown runs the RegisterOnShutdown
// hooks, the program may call it after the worker has, and a hook that closes a
// channel panics the second time. net/http has no public way to them.
func MakeHooksRunOnce(server *http.Server) { replaceHooks(server, sync.OnceFunc) }

// ForgetHooks is for a server whose hooks have run, so that Shutdown can be called just to wait.
func ForgetHooks(server *http.Server) {
	replaceHooks(server, func(func()) func() { return func() {} })
}

func replaceHooks(server *http.Server, replace func(hook func()) func()) {
	mutex, hooks := privateField[sync.Mutex](server, "mu"), privateField[[]func()](server, "onShutdown")
	if mutex == nil || hooks == nil {
		return
	}
	mutex.Lock()
	defer mutex.Unlock()
	for i, hook := range *hooks {
		(*hooks)[i] = replace(hook)
	}
}

// privateField returns nil if this version of Go has no such field of type T.
func privateField[T any](server *http.Server, name string) *T {
	field := reflect.ValueOf(server).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}
