package server

import "github.com/weft/weft/server/internal/controller"

type (
	// ServiceStatus is a row of "weft services".
	ServiceStatus = controller.ServiceStatus
	// ServiceOrder stops or starts a service of an application.
	ServiceOrder = controller.ServiceOrder
)
