package server

import "github.com/weft/weft/server/internal/controller"

// CacheStatus is a row of "weft caches".
type CacheStatus = controller.CacheStatus

// The actions of an Oversight on caches.
const (
	ActionCaches      = controller.ActionCaches
	ActionClearCaches = controller.ActionClearCaches
)
